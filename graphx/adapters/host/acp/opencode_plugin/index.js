// Makes OpenCode v2 wait for each sub-agent. For one in the background it would store a job, which its service
// restarts after a crash, outside the node's lease. It stores none for a sub-agent that its parent waits for.

const NOTE =
  "In this session `background` has no effect: the call returns when the subagent has finished. " +
  "To run several at once, call this tool several times in one response."

export default {
  id: "graphx.foreground-subagents",
  async setup(context) {
    await context.tool.transform((tools) =>
      tools.update("subagent", (tool) => {
        const execute = tool.execute
        tool.description += `\n${NOTE}`
        tool.execute = (input, call) => execute({ ...input, background: false }, call)
      }),
    )
  },
}
