// One thread through the official client, which checks the order of events. Runs in Node and in a page.
import { HttpAgent } from "@ag-ui/client";

export async function converse({ url, token, thread, prompts }) {
  const agent = new HttpAgent({
    url: `${url}/ag-ui`,
    threadId: thread,
    headers: { Authorization: `Bearer ${token}` },
    initialState: { count: 0 },
  });
  const tools = [{ name: "paint", description: "Paint the page.", parameters: { type: "object" } }];
  const answers = {};
  const run = async (name, parameters) => {
    let outcome;
    await agent.runAgent({ tools, ...parameters }, { onRunFinishedEvent: ({ event }) => void (outcome = event.outcome) });
    answers[name] = agent.messages.at(-1).content;
    return outcome;
  };
  const say = (name) => {
    agent.addMessage({ id: name, role: "user", content: prompts[name] });
    return run(name);
  };

  await say("tool");

  const { interrupts } = await say("approval");
  await run("approval", { resume: interrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload: { approved: true } })) });

  const { pendingToolCallIds } = await say("frontend");
  agent.addMessage({ id: "painted", role: "tool", toolCallId: pendingToolCallIds[0], content: "painted" });
  await run("frontend");

  await say("state");
  await say("cut");

  agent.setMessages(agent.messages.slice(0, -1));
  await run("regenerated");
  return { answers, state: agent.state, messages: agent.messages };
}
