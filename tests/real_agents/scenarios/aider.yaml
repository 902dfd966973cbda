path: [aider/bin]
agent: aider
model: gpt-4.1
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
