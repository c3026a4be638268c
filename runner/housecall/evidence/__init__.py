"""What an agent did, as traces and workspaces show it."""
