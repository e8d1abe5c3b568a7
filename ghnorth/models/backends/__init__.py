"""Model backends: Ollama, OpenAI-compatible servers, a user's function and the mock."""
