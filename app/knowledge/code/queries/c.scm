(struct_specifier name: (_) @name body: (_)) @class
(function_definition declarator: (function_declarator declarator: (_) @name)) @function
(function_definition declarator: (_ (function_declarator declarator: (_) @name))) @function
(call_expression function: (_) @call)
(preproc_include path: (_) @import)
