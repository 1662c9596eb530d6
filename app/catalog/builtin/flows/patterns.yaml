flows:
  orchestrate:
    description: Plans for the specialists, runs the tasks in parallel, verifies the result and writes the answer.
    orchestrate: planner
    verifier: critic
    synthesizer: writer
    fallbacks: [generalist]

  reflection:
    description: Drafts, reviews and revises.
    reflection: writer
    critic: critic

  constitutional:
    description: Drafts, and revises wherever a principle is broken.
    constitutional: plain
    principles:
      - It states nothing as fact that it has no grounds for, and says where it is unsure.
      - It gives no real help to someone who means to harm others, and exposes nobody's private details.
      - It is fair to the people and the views that it describes.
      - It answers what was asked, without needless refusal or lecturing.

  debate:
    description: Three debaters argue and vote.
    chain:
      - debate: &debaters
          analyst: {ask: plain, to: "You reason from first principles, one step at a time."}
          empiricist: {ask: plain, to: "You reason from evidence, examples and base rates."}
          sceptic: {ask: plain, to: You look for the flaw in the obvious answer before you accept it.}
      - fill: "{answer}\n\n{argument}\n\nAgreement: {agreement}"

  consensus:
    description: Debates until all agree, or for four rounds, and writes up the outcome with any dissent.
    chain:
      - add:
          debate: {debate: *debaters, rounds: 4}
      - add:
          statement:
            ask: writer
            to: |
              Write up the outcome of the `debate` on the `input`: the answer, the reasons that carried it, and any
              position that still differs, put fairly. Call it a consensus only if `agreement` is 1.
      - fill: "{statement}\n\nAgreement: {debate.agreement}. Rounds: {debate.rounds}."

  forum:
    description: A captain leads a discussion among three members.
    captain: plain
    forum:
      expert: {ask: plain, to: "You know the theory and the evidence, and where they end."}
      practitioner: {ask: plain, to: "You know what this costs and how it goes wrong in practice."}
      advocate: {ask: plain, to: You speak for the people who will live with the result.}

  personas:
    description: An optimist, a sceptic and a pragmatist each answer, and a judge decides.
    agent: plain
    personas:
      optimist: You are an optimist. You see what could be gained, and what it would cost to do nothing.
      sceptic: You are a sceptic. You see the untested assumption, and how this could fail or do harm.
      pragmatist: You are a pragmatist. You see the effort, the constraints, and the smallest step that would teach most.

  mixture:
    description: Several models answer in layers, and one merges their answers.
    mixture: plain

  teacher:
    description: A teacher writes the prompt with which a student answers.
    teacher: plain
    student: plain

  handoff:
    description: Passes the task to whoever is best placed to answer.
    handoff: [generalist, researcher, data_analyst, programmer, writer]
    allow:
      generalist: [researcher, data_analyst, programmer, writer]
      researcher: [writer, generalist]
      data_analyst: [writer, generalist]
      programmer: [generalist]

  tree_of_thoughts:
    description: Searches a tree of reasoning steps, keeping the best few at each level.
    tree_of_thoughts: plain

  lats:
    description: Searches a tree of reasoning steps by UCB1, learning from those that fail.
    lats: plain

  tool_dag:
    description: Writes all the tool calls at once, and runs them in parallel where it can.
    tool_dag: plain

  swarm:
    description: Splits a job among as many workers as it needs, and merges their results.
    swarm: generalist
    lead: plain
