(struct_item name: (_) @name) @class
(enum_item name: (_) @name) @class
(trait_item name: (_) @name) @class
(trait_item bounds: (trait_bounds (_) @base))
(impl_item type: (_) @name) @extension
(impl_item trait: (_) @base)
(function_item name: (_) @name) @function
(function_signature_item name: (_) @name) @function
(parameter pattern: (identifier) @local type: (_) @type)
(let_declaration pattern: (identifier) @local)
(call_expression function: (_) @call)
(use_declaration argument: (_) @import)
(mod_item !body) @import
