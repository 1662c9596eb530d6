(class_declaration name: (_) @name) @class
(abstract_class_declaration name: (_) @name) @class
(interface_declaration name: (_) @name) @class
(extends_clause value: (_) @base)
(implements_clause (_) @base)
(extends_type_clause type: (_) @base)
(public_field_definition name: (_) @name value: (arrow_function)) @function
(method_signature name: (_) @name) @function
(required_parameter pattern: (identifier) @local type: (type_annotation (_) @type)?)
