; What JavaScript and TypeScript share.
(function_declaration name: (_) @name) @function
(generator_function_declaration name: (_) @name) @function
(method_definition name: (_) @name) @function
(variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression)]) @function
(variable_declarator name: (identifier) @local value: (new_expression constructor: (_) @type))
(call_expression function: (_) @call)
(new_expression constructor: (_) @call)
(import_statement) @import
(export_statement source: (_)) @import
((variable_declarator value: (call_expression function: (identifier) @_require)) @import (#eq? @_require "require"))
(export_statement "default" declaration: (_ name: (_) @default))
(export_statement "default" value: (identifier) @default)
((assignment_expression
  left: (member_expression object: (_) @_holder property: (_) @name)
  right: [(arrow_function) (function_expression)]) @function
  (#any-of? @_holder "exports" "module.exports"))
