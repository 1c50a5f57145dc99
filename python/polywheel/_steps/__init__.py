"""The steps of a build. They read a plan and decide nothing."""
