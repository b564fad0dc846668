"""The caller's arrays. A framework's module is imported only when its arrays arrive."""
