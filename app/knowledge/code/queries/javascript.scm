(class_declaration name: (_) @name) @class
(class_heritage [(identifier) (member_expression)] @base)
(field_definition property: (_) @name value: (arrow_function)) @function
(formal_parameters (identifier) @local)
