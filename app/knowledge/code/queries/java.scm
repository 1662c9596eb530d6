(class_declaration name: (_) @name) @class
(interface_declaration name: (_) @name) @class
(enum_declaration name: (_) @name) @class
(record_declaration name: (_) @name) @class
(superclass (_) @base)
(super_interfaces (type_list (_) @base))
(extends_interfaces (type_list (_) @base))
(method_declaration name: (_) @name) @function
(constructor_declaration name: (_) @name) @function
(formal_parameter type: (_) @type name: (_) @local)
(local_variable_declaration type: (_) @type declarator: (variable_declarator name: (_) @local))
(method_invocation !object name: (_) @call)
(method_invocation object: (_) @receiver name: (_) @call)
(object_creation_expression type: (_) @call)
[(package_declaration) (import_declaration)] @import
