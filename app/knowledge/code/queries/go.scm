(type_spec name: (_) @name) @class
(field_declaration !name type: (_) @base)
(type_elem (_) @base)
(function_declaration name: (_) @name) @function
(method_declaration receiver: (parameter_list (parameter_declaration type: (_) @owner)) name: (_) @name) @function
(method_elem name: (_) @name) @function
(parameter_declaration name: (_) @local type: (_) @type)
(short_var_declaration left: (expression_list (identifier) @local))
(call_expression function: (_) @call)
(import_spec) @import
