flows:
  code_review:
    description: Reviews code in the workspace with a linter, a security scanner and a critic.
    chain:
      - add:
          request:
            ask: plain
            to: Name the file or folder that the request wants reviewed. For the whole workspace it is a single dot.
            output_schema: {type: object, required: [path], properties: {path: {type: string}}}
      - pick: {input: input, path: request.path}
      - add: {lint: {tool: narthex_lint}, scan: {tool: narthex_scan}}
      - add:
          logic:
            ask: critic
            to: |
              Read the code at `path`, and find the faults of logic that `lint` can't: wrong results, missed cases,
              races, leaks and swallowed errors. Give each one's file and line.
          security:
            ask: security
            to: Review the code at `path`. Confirm or dismiss each finding of the `scan`, and look for what it missed.
      - add:
          suggestions:
            ask: critic
            to: For each real fault in `lint`, `logic` and `security`, give the smallest change that mends it, as a diff.
      - add:
          report:
            ask: writer
            to: |
              Write the review in Markdown: a verdict, and then each fault once, the worst first, with its place, its
              effect and its suggestion. The linter and the scanner read only Python, so say if other code went unscanned.
      - fill: "{report}\n\nPython files: {lint.python_files}. Findings of ruff: {lint.count}, and of bandit: {scan.count}."

  software:
    description: Designs a change, has the programmers build it in parallel, and tests, debugs and reviews it.
    chain:
      - add:
          design:
            ask: architect
            to: Design the change that is asked for, with its tests.
            output_schema: &design
              type: object
              required: [markdown, test_command]
              properties:
                markdown: {type: string, description: The design.}
                test_command: {type: string, description: A shell command that runs all of the project's tests.}
      - pick: {input: input, design: design.markdown, test_command: design.test_command}
      - add: {build: {orchestrate: planner, verifier: critic, synthesizer: writer, fallbacks: [programmer]}}
      - &test {name: test, add: {tests: {tool: narthex_run_tests}}}
      - &debug
        name: debug
        branch: {pick: tests.passed}
        cases:
          true: {pick: .}
          false:
            loop:
              chain:
                - add: {fix: {ask: debugger, to: "The `tests` fail. Find out why, and mend it."}}
                - *test
            until: {pick: tests.passed}
            otherwise: {pick: .}
      - add: {review: {ask: critic, to: "Review the files that `build` changed, against the `input` and the `design`."}}
      - fill: "{build}\n\n{review}\n\nThe tests pass: {tests.passed}."

  spec_driven:
    description: Takes a feature from constitution and spec to tested code, a walkthrough and an interactive explanation.
    chain:
      - add:
          constitution:
            step: {tool: narthex_read_file, arguments: {path: specs/constitution.md}}
            fallbacks:
              - chain:
                  - add:
                      markdown:
                        ask: architect
                        to: |
                          Write this project's constitution in Markdown: five to ten principles that every change must
                          keep, each of which a reviewer could check. Take them from the code and its documents.
                  - add: {saved: {tool: narthex_write_document, arguments: {path: specs/constitution.md}}}
                  - pick: markdown
      - add:
          spec:
            ask: architect
            to: |
              Specify the feature in the `input`, in Markdown: who it is for, numbered requirements that can each be
              tested, examples with their exact results, what is out of scope, and what you assumed. Say what, and not
              how. Choose a folder for it under specs/ that is not yet there.
            output_schema:
              type: object
              required: [folder, markdown]
              properties: {folder: {type: string, pattern: "^specs/[a-z0-9][a-z0-9_-]*$"}, markdown: {type: string}}
      - add:
          plan: {ask: architect, to: "Plan how to build the `spec` within the `constitution`.", output_schema: *design}
      - add: {tasks: {increments: planner}, test_command: {pick: plan.test_command}}
      - name: save
        add:
          saved:
            parallel:
              spec:
                chain:
                  - parallel: {path: {fill: "{spec.folder}/spec.md"}, markdown: {pick: spec.markdown}}
                  - tool: narthex_write_document
              plan:
                chain:
                  - parallel: {path: {fill: "{spec.folder}/plan.md"}, markdown: {pick: plan.markdown}}
                  - tool: narthex_write_document
              tasks:
                chain:
                  - parallel:
                      path: {fill: "{spec.folder}/tasks.md"}
                      markdown:
                        chain:
                          - pick: tasks
                          - each: {fill: "## {id}\n\n{task}\n\n- Files: {files}\n- After: {after}\n- Tests: `{test_command}`"}
                          - join: "\n\n"
                  - tool: narthex_write_document
      - add: {baseline: {tool: narthex_run_tests}}
      - add: {built: {tdd: programmer}}
      - *test
      - *debug
      - add:
          manual_try:
            ask: qa
            to: Try the feature by hand, as its user would, with the examples in the `spec`. Change no file.
      - add:
          verification:
            ask: critic
            to: |
              For each requirement of the `spec` and each principle of the `constitution`, find the evidence in the code,
              the `tests` and the `manual_try`. What failed in the `baseline` was broken before. A task in `built` with an
              `error` was not done.
            output_schema:
              type: object
              required: [unmet, markdown]
              properties:
                unmet: {type: array, items: {type: string}, description: Each requirement that lacks evidence.}
                markdown: {type: string, description: A table of the requirements and their evidence.}
      - add:
          walkthrough:
            chain:
              - parallel:
                  path: {fill: "{spec.folder}/walkthrough.md"}
                  markdown:
                    ask: writer
                    to: |
                      Write a walkthrough of what was built, in Markdown, for its reviewer: how to run it, the code in
                      the order that it executes, with excerpts that you have read, and the `verification` in full.
              - tool: narthex_write_document
          explanation:
            chain:
              - parallel:
                  path: {fill: "{spec.folder}/explanation.html"}
                  page:
                    ask: writer
                    to: |
                      Explain how the new code works by following one example through it, in three to eight stops. Each
                      stop has an excerpt that you have read, and a question that asks the reader to predict something.
                    output_schema:
                      type: object
                      required: [title, stops]
                      properties:
                        title: {type: string}
                        stops:
                          type: array
                          minItems: 1
                          items:
                            type: object
                            required: [title, markdown, question, answer]
                            properties:
                              {title: {type: string}, markdown: {type: string}, question: {type: string}, answer: {type: string}}
              - pick: {path: path, title: page.title, stops: page.stops}
              - tool: narthex_write_explanation
      - fill: |-
          The tests pass: {tests.passed}. Unmet requirements: {verification.unmet}.

          See {walkthrough.path} and {explanation.path}.
