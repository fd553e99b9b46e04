"""General utilities that know nothing of turns, chats or agents."""
