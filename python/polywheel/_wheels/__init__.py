"""Stages, audits and packs wheels."""
