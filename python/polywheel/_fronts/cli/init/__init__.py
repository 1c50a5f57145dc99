"""`polywheel init`: a small working project."""
