"""The public interface for writing an adapter."""
