flows:
  rag:
    description: Answers from the documents, searching by words and by meaning.
    rag: plain
    by: &hybrid {search: hybrid}

  lexical: {description: Answers from the passages that share the question's words., rag: plain, by: {search: lexical}}
  vector: {description: Answers from the passages that are nearest in meaning., rag: plain, by: {search: vector}}

  parent_child:
    description: Finds short passages, and answers from the sections around them.
    rag: plain
    by: &sections {search: parent_child, limit: 4}

  multi_vector:
    description: Answers from sections that are found by their summaries and likely questions too.
    rag: plain
    by: {search: multi_vector, limit: 4}

  federated:
    description: Answers from the best passages of each collection.
    rag: plain
    by: {search: federated, limit: 12}

  hyde:
    description: Searches with an imagined answer, and answers from what that finds.
    rag: plain
    by: &hyde {hyde: plain, by: {search: vector}}

  rag_fusion:
    description: Searches with several wordings of the question, and answers from the fused results.
    rag: plain
    by: &fusion {rag_fusion: plain, by: *hybrid}

  corrective:
    description: Keeps the passages that help, searches again if they are too few, and answers.
    rag: plain
    by: {corrective: plain, by: *hybrid}

  self_checking:
    description: Answers from the documents, checks each claim against them, and mends the answer.
    self_checking: plain
    by: *hybrid

  adaptive:
    description: Chooses how to search by the kind of question, and answers.
    rag: plain
    by:
      branch:
        ask: plain
        to: |
          `exact` is for a code, a name or a quotation, and `fact` for any other single fact. `explanation` is for how
          or why, `comparison` for a question of several parts, and `vague` for one that lacks the documents' terms.
      cases: {exact: {search: lexical}, fact: *hybrid, explanation: *sections, comparison: *fusion, vague: *hyde}

  enrich:
    description: Takes a collection's name, and writes the summaries and questions that multi_vector searches.
    enrich: plain

  wiki:
    description: Takes a collection's name, and brings its wiki up to date.
    wiki: plain
