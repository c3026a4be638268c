"""Tool calls as their witnesses tell them: the reply, a world's log and a trace."""
