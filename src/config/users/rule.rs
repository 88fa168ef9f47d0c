//! The words of ACL SETUSER, and what can be wrong with one. The texts are Redis's.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("Syntax error")]
    Syntax,
    #[error("Unknown command or category name in ACL")]
    UnknownName,
    #[error("Allowing first-arg of a subcommand is not supported")]
    ArgumentOfSubcommand,
    #[error(
        "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not \
         have any effect. Try 'resetkeys' to start with an empty list of patterns"
    )]
    HasAllKeys,
    #[error(
        "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does not \
         have any effect. Try 'resetchannels' to start with an empty list of channels"
    )]
    HasAllChannels,
    #[error("The password you are trying to remove from the user does not exist")]
    NoSuchPassword,
    #[error(
        "The password hash must be exactly 64 characters and contain only lowercase hexadecimal \
         characters"
    )]
    BadDigest,
    #[error("The provided database ID is out of range")]
    NoSuchDatabase,
    #[error("Unmatched parenthesis in acl selector")]
    Unclosed,
}

#[derive(Debug, PartialEq, Eq)]
pub struct BadRule {
    /// The rule may be a password, so show it only to the client that sent it.
    pub rule: Vec<u8>,
    /// The index of the rule's first word.
    pub place: usize,
    pub fault: Fault,
}

type PlacedRule<'a> = (usize, Cow<'a, [u8]>);

/// Joins the words of each selector into one rule.
pub(super) fn group<'a>(
    words: impl Iterator<Item = &'a [u8]>,
) -> Result<Vec<PlacedRule<'a>>, BadRule> {
    let mut words = words.enumerate();
    let mut rules = Vec::new();
    while let Some((place, first)) = words.next() {
        let mut rule = Cow::Borrowed(first);
        while rule.starts_with(b"(") && !rule.ends_with(b")") {
            let (_, word) = words.next().ok_or_else(|| BadRule {
                rule: first.to_vec(),
                place,
                fault: Fault::Unclosed,
            })?;
            rule.to_mut().push(b' ');
            rule.to_mut().extend_from_slice(word);
        }
        rules.push((place, rule));
    }
    Ok(rules)
}

/// Whether a name or a pattern would stay one word in a file.
pub(super) fn is_one_word(text: &[u8]) -> bool {
    !text.iter().any(|byte| b" \t\n\x0b\x0c\r\0".contains(byte))
}

/// A rule as it must be written between parentheses, where quotes have meaning.
pub(super) fn enclosable(rule: Vec<u8>) -> Vec<u8> {
    match rule.ends_with(b")") || rule.iter().any(|byte| b"\"'".contains(byte)) {
        true => format!("\"{}\"", rule.escape_ascii()).into(),
        false => rule,
    }
}
