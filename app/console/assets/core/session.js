// Who is signed in. The gateway enforces each role: this only spares a person the controls that it would refuse.

export const session = { owner: null, tenant: null, role: null };

export const isAdmin = () => session.role === "admin";
/** Only an admin of the default tenant can see and change the gateway's configuration. */
export const isOperator = () => isAdmin() && session.tenant === "default";
