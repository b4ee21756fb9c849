// OpenCode runs the calls of a reply at once. Two that read and write one file would overwrite each other, so a
// session's file tools take turns, and each is checked once the one before it has ended.
const WRITING_TOOLS = new Set(["write", "edit", "apply_patch"]);

export const Stateguard = async ({ client, directory }) => {
  const running = new Map(); // by call: the function that lets the next write start
  const lastWrite = new Map(); // by session: a promise of the end of its latest write
  const unsaid = new Map(); // by session: notes for the model that wait for a result to go with
  let failures = Promise.resolve();

  async function hook(event, session, fields = {}) {
    const answer = await runHook({ hook_event_name: event, session_id: session, cwd: directory, ...fields });
    if (answer.forModel) unsaid.set(session, [...(unsaid.get(session) ?? []), answer.forModel]);
    if (answer.forPerson) {
      const body = { title: "stateguard", message: answer.forPerson, variant: "warning", duration: 30000 };
      client.tui.showToast({ body }).catch(() => {});
    }
    return answer;
  }
  const call = (tool, id, input) => ({ tool_name: tool, tool_use_id: id, tool_input: input });

  async function start(tool, session, id) {
    const earlier = lastWrite.get(session);
    const ended = new Promise((resolve) => running.set(id, resolve));
    if (!WRITING_TOOLS.has(tool)) return;
    lastWrite.set(session, ended);
    await earlier;
    if (!running.has(id)) throw new Error("The call was aborted while it waited for another.");
  }
  function finish(id) {
    running.get(id)?.();
    running.delete(id);
  }

  return {
    "chat.params": async ({ sessionID, agent }) => {
      if (agent === "title") return; // asked beside the conversation
      await failures;
      lastWrite.delete(sessionID); // a call whose end was not reported holds up no later reply
      await hook("BeforeModel", sessionID);
    },
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      await start(tool, sessionID, callID);
      const { refusal } = await hook("PreToolUse", sessionID, call(tool, callID, args));
      if (!refusal) return;
      finish(callID);
      throw new Error(refusal);
    },
    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      const shown = { tool_response: result?.output, has_attachment: Boolean(result?.attachments?.length) };
      await hook("PostToolUse", sessionID, { ...call(tool, callID, args), ...shown });
      finish(callID);
      if (typeof result?.output === "string" && unsaid.has(sessionID)) {
        result.output = [result.output, ...unsaid.get(sessionID)].join("\n\n");
        unsaid.delete(sessionID);
      }
    },
    // A tool that throws gets no after-hook, and nothing waits for this one.
    event: async ({ event }) => {
      const part = event.type === "message.part.updated" ? event.properties.part : undefined;
      if (part?.state?.status !== "error" || !running.has(part.callID)) return;
      const end = running.get(part.callID);
      running.delete(part.callID);
      const fields = { ...call(part.tool, part.callID, part.state.input), error: part.state.error };
      failures = failures.then(() => hook("PostToolUseFailure", part.sessionID, fields)).then(end);
    },
  };
};
