//! Users and their rules. Each template deletes the user that it makes, and none logs in as one.

use crate::differential::compare::Compare::{Type, Unordered};
use crate::differential::template::{Family, Template, compared, exact};

pub const FAMILY: Family = Family {
    name: "acl",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("ACL SETUSER u {'on'|'OFF'|'nopass'|'resetpass'|'>a'|'>b'|'<a'|'#a'|'reset'|'skip-sanitize-payload'
           |'allkeys'|'resetkeys'|'~a*'|'%R~a*'|'%w~a*'|'%W~b'|'%X~b'|'allchannels'|'resetchannels'|'&a'|'&b*'
           |'+@all'|'nocommands'|'+@read'|'-@READ'|'+get'|'-GET'|'+config'|'-config|get'|'+config|get'|'+config|x'
           |'+select|0'|'-select'|'+nosuch'|'(+get ~a)'|'(%R~b'|'&c)'|'()'|'clearselectors'|''}8 ;
           ACL GETUSER u ; ACL LIST ; ACL USERS ; ACL DELUSER u").seldom().unnested(),
    exact("ACL SETUSER u ('+@all'|'+@all'|'+@read'|'+@write') {'~a*'|'%R~b*'|'%W~b*'|'%W~c'|'%R~?'|'&a*'|'&b'|'-@slow'
           |'+@pubsub'|'-set'|'+select|0'|'-object|freq'|'(+@all ~c &c*)'|'(+@string %R~*)'}5 ;
           ACL DRYRUN u (GET (a|b|c)|SET (a|b|c) v [GET]|MSET {(a|b|c) v}|EXISTS {a|b|c|dd}|LPOP (a|b|c)
           |COPY (a|b|c) (a|b|c)|ZUNIONSTORE (a|b|c) #{a|b|c}|SORT (a|b|c) [STORE (a|b|c)]|BLPOP {a|b|c} 0
           |BITFIELD (a|b|c) (GET u8 0|SET u8 0 1)|XREAD STREAMS {a|b|c} ={0}|OBJECT (FREQ|ENCODING) (a|b|c)
           |GEORADIUS (a|b|c) 0 0 1 m [STORE (a|b|c)]|(PUBLISH|SPUBLISH) (a|b|c) v|SELECT (0|1)|AUTH x|GET|NOSUCH
           |(SUBSCRIBE|PSUBSCRIBE|SSUBSCRIBE|UNSUBSCRIBE) {a|b|c|'a*'|'c*'}) ;
           ACL DELUSER u").unnested(),
    exact("ACL (WHOAMI|GETUSER (default|nobody)|DELUSER (default|nobody)|DRYRUN nobody PING|LOAD|SAVE
           |GENPASS (0|4097|x|1 1)|LOG (RESET|0|-1|x)|CAT nosuch)").rarely().intact().unnested(),
    compared(Unordered, "ACL CAT (hash|list|SortedSet|geo|stream|transaction|pubsub|bitmap)").rarely().intact(),
    compared(Type, "ACL (GENPASS [<1..4096>]|CAT|LOG|HELP)").rarely(),
];
