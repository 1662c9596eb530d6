// The pages, by the first part of the address: `#/runs` is a `page`, and `#/runs/ID` an `item`.

import { agentsPage } from "../pages/agents.js";
import { chatPage } from "../pages/chat.js";
import { documentsPage } from "../pages/documents.js";
import { inboxPage, requestPage } from "../pages/inbox.js";
import { memoriesPage } from "../pages/memories.js";
import { runPage } from "../pages/run.js";
import { runsPage } from "../pages/runs.js";
import { schedulesPage } from "../pages/schedules.js";
import { serversPage } from "../pages/servers.js";
import { toolsPage } from "../pages/tools.js";
import { usagePage } from "../pages/usage.js";
import { welcomePage } from "../pages/welcome.js";

/** The first is the home. */
export const ROUTES = [
  { name: "new", label: "New chat", icon: "plus", page: welcomePage, item: welcomePage },
  { name: "inbox", label: "Inbox", icon: "inbox", page: inboxPage, item: requestPage },
  { name: "runs", label: "Runs", icon: "steps", page: runsPage, item: runPage },
  { name: "agents", label: "Agents", icon: "agent", page: agentsPage },
  { name: "tools", label: "Tools", icon: "tool", page: toolsPage },
  { name: "servers", label: "Servers", icon: "server", page: serversPage },
  { name: "documents", label: "Documents", icon: "document", page: documentsPage },
  { name: "memories", label: "Memories", icon: "memory", page: memoriesPage },
  { name: "schedules", label: "Schedules", icon: "clock", page: schedulesPage },
  { name: "usage", label: "Usage", icon: "usage", page: usagePage },
  { name: "chats", item: chatPage },
];
