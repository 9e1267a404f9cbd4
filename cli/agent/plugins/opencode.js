// Written by `fumehood setup`, which replaces and removes this file.
// Tells the model its session's rules, and what each tool call was denied.
import { execFile } from "node:child_process";

const PROGRAM = "@FUMEHOOD@";

// Whatever goes wrong, the tool call goes on.
function hook(event) {
  return new Promise((resolve) => {
    const child = execFile(PROGRAM, ["hook", "opencode"], { timeout: 10000 }, (_, output) => {
      resolve(output);
    });
    child.stdin.on("error", () => {});
    child.stdin.end(JSON.stringify(event));
  })
    .then((output) => JSON.parse(output).additionalContext)
    .catch(() => undefined);
}

export const Fumehood = async () => {
  if (!process.env.FUMEHOOD_SESSION) return {};
  const open = new Map();
  const toldOfFailures = new Map();
  let rules;

  async function end(id) {
    const call = open.get(id);
    open.delete(id);
    return call && hook({ hook_event_name: "PostToolUse", ...call });
  }

  return {
    "experimental.chat.system.transform": async (_, { system }) => {
      rules ??= await hook({ hook_event_name: "SessionStart" });
      if (rules) system.push(rules);
    },
    "tool.execute.before": async ({ tool, callID }, { args }) => {
      open.set(callID, { tool_use_id: callID, tool_name: tool, tool_input: args });
      await hook({ hook_event_name: "PreToolUse", ...open.get(callID) });
    },
    "tool.execute.after": async ({ callID }, result) => {
      const text = await end(callID);
      if (!text || !result) return;
      // An MCP tool's result is still a list here.
      if (Array.isArray(result.content)) result.content.push({ type: "text", text });
      else result.output = `${result.output}\n\n${text}`;
    },
    // A tool that throws, as a refused edit does, never reaches the hook above.
    "experimental.chat.messages.transform": async (_, { messages }) => {
      for (const part of messages.flatMap((message) => message.parts)) {
        if (part.type !== "tool" || part.state.status !== "error") continue;
        if (open.has(part.callID)) toldOfFailures.set(part.callID, await end(part.callID));
        const text = toldOfFailures.get(part.callID);
        if (text && !part.state.error.endsWith(text)) part.state.error += `\n\n${text}`;
      }
    },
  };
};
