"""Composes the bot's own messages and dialogs from neutral blocks."""
