"""Downloads one file into the store. Each module calls the next:

1. `verified` checks the file's SHA-256 while it arrives, and publishes it.
2. `retries` tries each address in turn, and waits between rounds.
3. `attempt` reads from one address, and resumes where an earlier attempt stopped.
4. `http` makes one request, with the user's proxy, certificates and credentials.
"""
