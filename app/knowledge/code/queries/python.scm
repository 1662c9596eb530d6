(class_definition name: (_) @name) @class
(class_definition superclasses: (argument_list [(identifier) (attribute) (subscript)] @base))
(function_definition name: (_) @name) @function
(block . (expression_statement (string (string_content) @doc)))
(call function: (_) @call)
[(import_statement) (import_from_statement)] @import

(parameters (identifier) @local)
(lambda_parameters (identifier) @local)
(default_parameter name: (_) @local)
(typed_parameter (identifier) @local type: (_) @type)
(typed_default_parameter name: (_) @local type: (_) @type)
(assignment left: (identifier) @local !type)
(assignment left: (identifier) @local type: (_) @type)
(assignment left: (identifier) @local right: (call function: (_) @type))
(pattern_list (identifier) @local)
(for_statement left: (identifier) @local)
(for_in_clause left: (identifier) @local)
(as_pattern_target (identifier) @local)
(named_expression name: (_) @local)
