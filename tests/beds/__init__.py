"""Test beds: the real parts that mcagent is tested against. See docs/testing.md."""
