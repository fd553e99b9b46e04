"""Everything the bot says, in one voice: short, plain, what happened and then what to do."""
