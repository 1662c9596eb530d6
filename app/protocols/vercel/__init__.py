"""The UI message stream of the Vercel AI SDK, version 6 and later."""
