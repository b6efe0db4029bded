"""From the data of a workflow file to the IR, with every problem reported at once.

`workflows.compile_workflow` runs the passes below. Each fills in more of the `Draft` of every node, and adds
what it finds wrong to one `Problems`. A node with a fault is marked as not sound, so that later passes keep
quiet about the faults that merely follow from it.

1. `outline` makes a draft of each node, and checks its id and its shape.
2. `params` turns its keys into expressions, fields and routes.
3. `waits` works out what it waits for, by name or because it reads it. `machines` checks a machine's routes.
4. `graphs` puts each graph in order and checks it as a whole, with `branches` and `settlements`.
5. `typecheck` checks every expression against the names that its node can see. `views` gives their types, and
   `certainty` and `implied` say which of them are sure to have a value.
6. `reach` marks the outputs that nothing reads, and `verdicts` refuses a check's "no" that nothing handles.

The compiler opens no file. Prompts and sub-workflows come from the `source.Reader` that it is given.
"""
