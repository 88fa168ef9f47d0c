//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^abc]` and `\` escapes, over bytes.
//!
//! Every pattern is valid. Matching takes at most `pattern.len() * text.len()` steps and no stack.

/// Redis gives up on a pattern with more runs of stars than this before its end.
const MOST_STARS: usize = 1000;

/// Whether the whole of `text` fits `pattern`.
///
/// As in Redis, an empty text fits only the empty pattern and a single `*`.
pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte)
}

/// [`matches`], with ASCII letters of either case taken as equal.
pub fn matches_ignoring_case(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte.to_ascii_lowercase())
}

fn matches_folded(mut pattern: &[u8], mut text: &[u8], fold: impl Fn(u8) -> u8 + Copy) -> bool {
    if text.is_empty() {
        return matches!(pattern, b"" | b"*");
    }
    // Only the latest star is ever retried: whatever an earlier one could take, it can take too.
    let mut retry = None;
    let mut stars = 0;
    while let [byte, later_text @ ..] = text {
        if let [b'*', later_pattern @ ..] = pattern {
            if later_pattern.is_empty() {
                return true;
            }
            stars += usize::from(later_pattern[0] != b'*');
            if stars > MOST_STARS {
                return false;
            }
            pattern = later_pattern;
            retry = Some((pattern, later_text));
        } else if let Some(later_pattern) = match_byte(pattern, fold(*byte), fold) {
            pattern = later_pattern;
            text = later_text;
        } else if let Some(resumed) = retry {
            (pattern, text) = resumed;
            retry = text.get(1..).map(|later_text| (pattern, later_text));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// The rest of the pattern, if its first item accepts `byte`.
fn match_byte(pattern: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> Option<&[u8]> {
    let (accepted, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (listed, rest) = search_class(class, byte, fold);
            (!listed, rest)
        }
        [b'[', class @ ..] => search_class(class, byte, fold),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (fold(*literal) == byte, rest),
    };
    accepted.then_some(rest)
}

/// Whether a class lists `byte`, and what follows the class. An unclosed one ends with the pattern.
fn search_class(mut class: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> (bool, &[u8]) {
    let mut listed = false;
    loop {
        let (first, last, rest) = match class {
            [] => return (listed, class),
            [b']', rest @ ..] => return (listed, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [first, b'-', last, rest @ ..] => (first, last, rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        // Redis orders the ends of a range as signed bytes.
        let first = fold(*first).cast_signed();
        let last = fold(*last).cast_signed();
        listed |= (first.min(last)..=first.max(last)).contains(&byte.cast_signed());
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_stars_match_nothing() {
        let text = vec![b'a'; 2 * MOST_STARS];
        assert!(matches(&b"**?".repeat(MOST_STARS), &text));
        assert!(!matches(&b"*?".repeat(MOST_STARS + 1), &text));
    }

    #[test]
    fn classes_and_escapes_follow_redis() {
        let cases = [
            ("h?llo", "hello", true),
            ("h[ae]llo", "hillo", false),
            ("h[^e]llo", "hallo", true),
            ("[b-a]", "a", true),
            ("[a", "a", true),
            ("[", "[", false),
            ("[^", "x", true),
            ("[]]", "]", false),
            ("[a-]", "^", true),
            ("[a-", "-", true),
            ("[\\]", "]", true),
            ("\\", "\\", true),
            ("\\*", "a", false),
            ("a**", "a", true),
            ("*", "", true),
            ("**", "", false),
        ];
        for (pattern, text, expected) in cases {
            let outcome = matches(pattern.as_bytes(), text.as_bytes());
            assert_eq!(outcome, expected, "{pattern} against {text}");
        }
    }

    #[test]
    fn case_is_ignored_only_on_request() {
        assert!(matches_ignoring_case(b"MAX[l-n]*", b"maxMemory"));
        assert!(!matches(b"MAX[l-n]*", b"maxMemory"));
    }

    #[test]
    fn many_stars_do_not_explode() {
        let pattern = "a*".repeat(500) + "b";
        assert!(!matches(pattern.as_bytes(), &[b'a'; 5000]));
    }

    fn by_recursion(pattern: &[u8], text: &[u8]) -> bool {
        match (pattern, text) {
            ([], _) => text.is_empty(),
            ([b'*', rest @ ..], _) => (0..=text.len()).any(|at| by_recursion(rest, &text[at..])),
            (_, []) => false,
            ([item, rest @ ..], [byte, later @ ..]) => {
                (*item == b'?' || item == byte) && by_recursion(rest, later)
            }
        }
    }

    #[test]
    fn agrees_with_trying_every_split() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let pattern: Vec<u8> = (0..rng.u8(..7)).map(|_| b"ab*?"[rng.usize(..4)]).collect();
            let text: Vec<u8> = (0..rng.u8(1..9)).map(|_| rng.u8(b'a'..=b'b')).collect();
            assert_eq!(matches(&pattern, &text), by_recursion(&pattern, &text));
        }
    }
}
