//! Sends the same commands bare, as a transaction or as a script, and gives their replies in one form.

use super::{Client, Value};

/// Runs each argument as a command. It declares no key.
const SCRIPT: &str = "
    local replies = {}
    for index, line in ipairs(ARGV) do
        local words = {}
        for word in line:gmatch('[^ ]+') do words[#words + 1] = word end
        replies[index] = redis.pcall(unpack(words))
    end
    return replies";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapping {
    Bare,
    Transaction,
    Script,
}

impl Wrapping {
    /// What to send for `lines`, whose words are separated by spaces.
    pub fn wrap<'a>(self, lines: impl IntoIterator<Item = &'a str>) -> Vec<Vec<&'a str>> {
        let split = |line: &'a str| line.split(' ').collect();
        let lines = lines.into_iter();
        match self {
            Self::Bare => lines.map(split).collect(),
            Self::Transaction => {
                let enclosed = ["MULTI"].into_iter().chain(lines).chain(["EXEC"]);
                enclosed.map(split).collect()
            }
            Self::Script => vec![["EVAL", SCRIPT, "0"].into_iter().chain(lines).collect()],
        }
    }

    /// Reads the replies to `count` lines, or `None` if WATCH stopped the transaction.
    #[track_caller]
    pub fn read(self, client: &mut Client, count: usize) -> Option<Vec<Value>> {
        match self {
            Self::Bare => return Some((0..count).map(|_| client.read()).collect()),
            Self::Transaction => {
                assert_eq!(client.read(), Value::ok());
                (0..count).for_each(|_| assert_eq!(client.read(), Value::simple("QUEUED")));
            }
            Self::Script => {}
        }
        match client.read() {
            Value::Array(replies) if replies.len() == count => Some(replies),
            reply if reply.is_null() && self == Self::Transaction => None,
            reply => panic!("a {self:?} of {count} commands gave {reply:?}"),
        }
    }
}
