//! Splits text into words, as RediSearch does, and knows the stems and the stop words.

use std::borrow::Cow;

use frostem::Stemmer;

use super::value::Text;
use super::words::unsupported;
use crate::resp::Error;

pub const STOP_WORDS: &str = "a an and are as at be but by for if in into is it no not of on or such that the their \
    then there these they this to was will with";
/// In the order of their numbers in RediSearch's files.
pub const LANGUAGES: &str = "english arabic basque catalan chinese danish dutch finnish french german greek hindi \
    hungarian italian indonesian irish lithuanian nepali norwegian portuguese romanian russian spanish swedish tamil \
    turkish armenian serbian yiddish";

#[derive(Clone, Copy)]
pub struct Language {
    pub name: &'static str,
    stemmer: Stemmer,
}

impl Language {
    pub fn named(name: &[u8]) -> Result<Self, Error> {
        let mut names = LANGUAGES.split(' ');
        let name = names.find(|it| it.as_bytes().eq_ignore_ascii_case(name));
        let name = name.ok_or(Error::new("Invalid language"))?;
        // Snowball has a newer stemmer for Dutch, which RediSearch does not use.
        let algorithm = if name == "dutch" {
            "dutch_porter"
        } else {
            name
        };
        let stemmer =
            Stemmer::try_from_name(algorithm).map_err(|_| unsupported(name.as_bytes()))?;
        Ok(Self { name, stemmer })
    }

    pub fn stem(self, word: &[u8]) -> Cow<'_, [u8]> {
        match str::from_utf8(word).map(|word| self.stemmer.stem(word)) {
            Ok(Cow::Owned(stem)) => stem.into_bytes().into(),
            Ok(Cow::Borrowed(stem)) => stem.as_bytes().into(),
            Err(_) => word.into(),
        }
    }
}

/// Whether a byte ends a word, unless a backslash comes before it.
#[inline]
pub fn is_separator(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && byte != b'_' && byte != b'\\'
}

/// Puts text into lower case.
#[inline]
pub fn fold(text: &mut Text) {
    match text.is_ascii() {
        false if let Ok(unicode) = str::from_utf8(text) => {
            *text = Text::from_slice(unicode.to_lowercase().as_bytes());
        }
        _ => text.make_ascii_lowercase(),
    }
}

pub fn folded(text: &[u8]) -> Text {
    let mut text = Text::from_slice(text);
    fold(&mut text);
    text
}

/// Takes the word with which `rest` begins, which may be empty, and gives it in lower case and without escapes.
#[inline]
pub fn take_word(rest: &mut &[u8], word: &mut Text) {
    word.clear();
    loop {
        let is_plain = |&&byte: &&u8| !is_separator(byte) && byte != b'\\';
        let plain;
        (plain, *rest) = rest.split_at(rest.iter().take_while(is_plain).count());
        word.extend_from_slice(plain);
        let [b'\\', after @ ..] = *rest else {
            return fold(word);
        };
        *rest = after;
        word.extend(rest.split_off_first().copied());
    }
}

#[inline]
pub fn for_each_word(mut rest: &[u8], mut visit: impl FnMut(&[u8])) {
    let mut word = Text::new();
    while !rest.is_empty() {
        take_word(&mut rest, &mut word);
        if !word.is_empty() {
            visit(&word);
        }
        rest.split_off_first();
    }
}

#[test]
fn text_is_split_at_punctuation_that_is_not_escaped() {
    let mut words = Vec::new();
    for_each_word("Ünï-code,\r\nusers\\.Ann a_b \\".as_bytes(), |word| {
        words.push(String::from_utf8(word.into()).unwrap());
    });
    assert_eq!(words, ["ünï", "code", "users.ann", "a_b"]);
}

#[test]
fn every_language_but_chinese_has_a_stemmer() {
    for name in LANGUAGES.split(' ') {
        assert_eq!(Language::named(name.as_bytes()).is_ok(), name != "chinese");
    }
}
