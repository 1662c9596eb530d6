# Serve this folder, and send a message with "agent": "support" or "agent": "announce".
agents:
  support:
    description: Looks up orders and refunds them.
    python: "agents.py:support"
    tools: []
  announce:
    python: "agents.py:announce"
