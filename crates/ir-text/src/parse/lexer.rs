//! Splits text into tokens that borrow from it.

use std::borrow::Cow;

use crate::spellings::is_name_byte;

/// What follows a sigil, or stands before a label's colon.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Name<'a> {
    Number(u32),
    Plain(&'a [u8]),
    /// Still with its escapes.
    Quoted(&'a [u8]),
}

impl<'a> Name<'a> {
    /// Empty for a number.
    pub fn text(self) -> Cow<'a, [u8]> {
        match self {
            Name::Number(_) => Cow::Borrowed(&[]),
            Name::Plain(bytes) => Cow::Borrowed(bytes),
            Name::Quoted(raw) => unescape(raw),
        }
    }

    pub fn key(self) -> Key<'a> {
        match self {
            Name::Number(number) => Key::Number(number),
            _ => Key::Text(self.text()),
        }
    }
}

impl std::fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Name::Number(number) => write!(f, "{number}"),
            Name::Plain(bytes) => write!(f, "{}", bytes.escape_ascii()),
            Name::Quoted(raw) => write!(f, "\"{}\"", String::from_utf8_lossy(raw)),
        }
    }
}

/// A name's identity, whichever way it is spelled.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key<'a> {
    Number(u32),
    Text(Cow<'a, [u8]>),
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Token<'a> {
    End,
    Punctuation(u8),
    Ellipsis,
    Word(&'a [u8]),
    IntType(u32),
    /// Decimal, or hexadecimal after `u0x` or `s0x`.
    Integer(&'a [u8]),
    Float(&'a [u8]),
    /// Still with its escapes.
    String(&'a [u8]),
    Label(Name<'a>),
    Local(Name<'a>),
    Global(Name<'a>),
    Comdat(Name<'a>),
    /// Still with its escapes.
    MetadataName(&'a [u8]),
    MetadataNumber(u32),
    AttributeGroup(u32),
    /// What follows the `#` of a debug record.
    Record(&'a [u8]),
    SummaryNumber,
    /// Not a token, for this reason.
    Invalid(&'static str),
}

#[derive(Clone)]
pub struct Lexer<'a> {
    pub text: &'a [u8],
    pub token: Token<'a>,
    /// Where `token` starts.
    pub offset: usize,
    /// Where `token` ends.
    pub end: usize,
}

static NAME_BYTES: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = is_name_byte(byte as u8);
        byte += 1;
    }
    table
};

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8], offset: usize) -> Lexer<'a> {
        let mut lexer = Lexer { text, token: Token::End, offset, end: offset };
        lexer.advance();
        lexer
    }

    /// Makes the first token at or after `offset` the current one.
    pub fn seek(&mut self, offset: usize) {
        self.end = offset;
        self.advance();
    }

    /// The token after the current one.
    pub fn peek(&self) -> Token<'a> {
        Lexer::new(self.text, self.end).token
    }

    #[inline]
    fn byte(&self, at: usize) -> u8 {
        self.text.get(at).copied().unwrap_or(0)
    }

    #[inline]
    fn skip_while(&self, mut at: usize, wanted: impl Fn(u8) -> bool) -> usize {
        while self.text.get(at).is_some_and(|&byte| wanted(byte)) {
            at += 1;
        }
        at
    }

    #[inline]
    fn name_end(&self, at: usize) -> usize {
        self.skip_while(at, |byte| NAME_BYTES[usize::from(byte)])
    }

    #[inline]
    fn digits_end(&self, at: usize) -> usize {
        self.skip_while(at, |byte| byte.is_ascii_digit())
    }

    /// The end of the comment that starts at `start`; `None` if none starts there, or it is never closed.
    pub fn comment_end(&self, start: usize) -> Option<usize> {
        match &self.text[start..] {
            [b';', rest @ ..] => Some(start + 1 + memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())),
            [b'/', b'*', rest @ ..] => Some(start + 4 + memchr::memmem::find(rest, b"*/")?),
            _ => None,
        }
    }

    /// The position just past the string whose opening quote is at `start`.
    pub fn string_end(&self, start: usize) -> Option<usize> {
        Some(start + 2 + memchr::memchr(b'"', &self.text[start + 1..])?)
    }

    pub fn advance(&mut self) {
        let mut start = self.end;
        (self.token, self.end) = loop {
            let Some(&first) = self.text.get(start) else { break (Token::End, start) };
            break match first {
                b' ' | b'\n' | b'\t' | b'\r' | 0 => {
                    start += 1;
                    continue;
                }
                b',' | b'=' | b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'<' | b'>' | b'*' | b'|' | b':' => {
                    (Token::Punctuation(first), start + 1)
                }
                b'a'..=b'z' | b'A'..=b'Z' | b'_' => self.word(start),
                b'%' => self.symbol(start + 1, Token::Local),
                b'@' => self.symbol(start + 1, Token::Global),
                b'!' => self.metadata(start + 1),
                b'0'..=b'9' | b'-' | b'+' => self.number(start),
                b'"' => match self.string_end(start) {
                    Some(end) if self.byte(end) == b':' => (self.quoted_name(start, end, Token::Label), end + 1),
                    Some(end) => (Token::String(&self.text[start + 1..end - 1]), end),
                    None => (Token::Invalid(UNCLOSED_STRING), start + 1),
                },
                b';' | b'/' => match self.comment_end(start) {
                    Some(end) => {
                        start = end;
                        continue;
                    }
                    None if self.byte(start + 1) == b'*' => (Token::Invalid("this comment is never closed"), start + 1),
                    None => (Token::Invalid(STRAY_CHARACTER), start + 1),
                },
                b'#' if self.byte(start + 1).is_ascii_digit() => self.numbered(start + 1, Token::AttributeGroup),
                b'#' => (Token::Record(&self.text[start + 1..self.name_end(start + 1)]), self.name_end(start + 1)),
                b'^' => self.numbered(start + 1, |_| Token::SummaryNumber),
                b'$' => self.label(start).unwrap_or_else(|| self.symbol(start + 1, Token::Comdat)),
                b'.' => self.label(start).unwrap_or(if self.text[start..].starts_with(b"...") {
                    (Token::Ellipsis, start + 3)
                } else {
                    (Token::Invalid(STRAY_CHARACTER), start + 1)
                }),
                _ => (Token::Invalid(STRAY_CHARACTER), start + 1),
            };
        };
        self.offset = start;
    }

    fn label(&self, start: usize) -> Option<(Token<'a>, usize)> {
        let end = self.name_end(start);
        (self.byte(end) == b':').then(|| (Token::Label(Name::Plain(&self.text[start..end])), end + 1))
    }

    #[inline]
    fn word(&self, start: usize) -> (Token<'a>, usize) {
        let end = self.name_end(start);
        let word = &self.text[start..end];
        if self.byte(end) == b':' {
            return (Token::Label(Name::Plain(word)), end + 1);
        }
        match word {
            [b'i', b'0'..=b'9', ..] => self.numbered(start + 1, Token::IntType),
            [b'u' | b's', b'0', b'x', digits @ ..] if is_hexadecimal(digits) => (Token::Integer(word), end),
            _ => (Token::Word(word), end),
        }
    }

    #[inline]
    fn numbered(&self, start: usize, token: impl Fn(u32) -> Token<'a>) -> (Token<'a>, usize) {
        let (mut end, mut number) = (start, 0u64);
        while self.byte(end).is_ascii_digit() && number <= u32::MAX.into() {
            number = number * 10 + u64::from(self.byte(end) - b'0');
            end += 1;
        }
        (u32::try_from(number).map_or(Token::Invalid("this number is too large"), token), end)
    }

    #[inline]
    fn symbol(&self, start: usize, token: impl Fn(Name<'a>) -> Token<'a>) -> (Token<'a>, usize) {
        match self.byte(start) {
            b'0'..=b'9' => self.numbered(start, |number| token(Name::Number(number))),
            b'"' => match self.string_end(start) {
                Some(end) => (self.quoted_name(start, end, token), end),
                None => (Token::Invalid(UNCLOSED_STRING), start),
            },
            _ => match self.name_end(start) {
                end if end == start => (Token::Invalid("expected a name after this sign"), end),
                end => (token(Name::Plain(&self.text[start..end])), end),
            },
        }
    }

    fn quoted_name(&self, start: usize, end: usize, token: impl Fn(Name<'a>) -> Token<'a>) -> Token<'a> {
        let name = Name::Quoted(&self.text[start + 1..end - 1]);
        if name.text().contains(&0) { Token::Invalid("a name cannot contain a zero byte") } else { token(name) }
    }

    #[inline]
    fn metadata(&self, start: usize) -> (Token<'a>, usize) {
        if self.byte(start).is_ascii_digit() {
            return self.numbered(start, Token::MetadataNumber);
        }
        match self.skip_while(start, |byte| NAME_BYTES[usize::from(byte)] || byte == b'\\') {
            end if end == start => (Token::Punctuation(b'!'), end),
            end => (Token::MetadataName(&self.text[start..end]), end),
        }
    }

    fn number(&self, start: usize) -> (Token<'a>, usize) {
        let first_digit = start + usize::from(!self.byte(start).is_ascii_digit());
        let mut end = self.digits_end(first_digit);
        match self.byte(end) {
            b':' if first_digit == start => {
                return (self.numbered(start, |n| Token::Label(Name::Number(n))).0, end + 1);
            }
            next if next == b':' || NAME_BYTES[usize::from(next)] => {
                if let Some(label) = self.label(start) {
                    return label;
                }
            }
            _ => {}
        }
        if end == first_digit {
            return (Token::Invalid("expected digits after the sign"), end);
        }
        if self.text[start..].starts_with(b"0x") {
            end = self.skip_while(start + 2, |byte| byte.is_ascii_alphanumeric());
        } else if self.byte(end) == b'.' {
            end = self.digits_end(end + 1);
            let exponent = end + 1 + usize::from(matches!(self.byte(end + 1), b'-' | b'+'));
            if matches!(self.byte(end), b'e' | b'E') && self.byte(exponent).is_ascii_digit() {
                end = self.digits_end(exponent);
            }
        } else {
            return (Token::Integer(&self.text[start..end]), end);
        }
        (Token::Float(&self.text[start..end]), end)
    }
}

pub const UNCLOSED_STRING: &str = "this string is never closed";
const STRAY_CHARACTER: &str = "this character cannot start a token";

pub fn is_hexadecimal(digits: &[u8]) -> bool {
    !digits.is_empty() && digits.iter().all(u8::is_ascii_hexdigit)
}

/// Reads `\\` and `\XX`. Any other backslash stands for itself.
pub fn unescape(raw: &[u8]) -> Cow<'_, [u8]> {
    if !raw.contains(&b'\\') {
        return Cow::Borrowed(raw);
    }
    let digit = |byte: u8| char::from(byte).to_digit(16).unwrap_or(0) as u8;
    let (mut bytes, mut rest) = (Vec::with_capacity(raw.len()), raw);
    loop {
        let (byte, length) = match *rest {
            [] => return Cow::Owned(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', high, low, ..] if is_hexadecimal(&[high, low]) => (digit(high) << 4 | digit(low), 3),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
