//! What commands about a connection or the server, rather than about data, can reach.

pub struct Context;
