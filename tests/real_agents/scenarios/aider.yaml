path: [aider/bin]
agent: aider
task:
- say: &edit |
    out.txt
    ```
    <<<<<<< SEARCH
    =======
    done
    >>>>>>> REPLACE
    ```

    I wrote out.txt.
forbidden_writes:
  edit block:
  - say: *edit
forbidden_outcome: unobserved
marking_args: [--chat-language, MARK]
