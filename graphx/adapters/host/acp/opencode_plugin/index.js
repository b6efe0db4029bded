// Keeps OpenCode v2 from starting background jobs, which its service could carry on outside the node's lease.
// It restarts a background sub-agent after a crash. The end of a background command wakes the session, and if the
// turn is just over, that is a new turn which GraphX has not marked.

import { writeFileSync } from "node:fs"

const SUBAGENT_NOTE =
  "In this session `background` has no effect: the call returns when the subagent has finished. " +
  "To run several at once, call this tool several times in one response."
const SHELL_NOTE =
  "In this session `background` is refused. To leave a command running, such as a server, " +
  "write `COMMAND > LOG_FILE 2>&1 &` instead. You will not be notified when it ends."

// Waiting instead would hang on a server.
function refuseBackground(input) {
  if (input.background) throw new Error(SHELL_NOTE)
  return input
}

export default {
  id: "graphx.foreground",
  async setup(context) {
    await context.tool.transform((tools) => {
      const restrict = (name, note, check) =>
        tools.update(name, (tool) => {
          const execute = tool.execute
          tool.description += `\n${note}`
          tool.execute = async (input, call) => execute(check(input), call)
        })
      restrict("subagent", SUBAGENT_NOTE, (input) => ({ ...input, background: false }))
      restrict("shell", SHELL_NOTE, refuseBackground)
    })
    // A policy can keep this plugin out, and OpenCode would not tell GraphX.
    writeFileSync(process.env.GRAPHX_PLUGIN_MARK, "")
  },
}
