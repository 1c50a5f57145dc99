"""Records what each job read, and decides by content which jobs must run again."""
