//! Searches a generated log with regular expressions, and turns its entries into JSON and back.

use std::fmt::Write;

use regex::{Regex, RegexSet};
use serde_json::{Value, json};

const WORDS: [&str; 12] =
    ["alpha", "Beta", "gamma", "δέλτα", "epsilon", "zeta", "Ηλιος", "theta", "iota", "kappa", "lambda", "omicron"];

fn log(lines: usize) -> String {
    let mut state = 1u64;
    let mut next = |limit: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % limit
    };
    let mut text = String::new();
    for _ in 0..lines {
        let (month, day, level) = (1 + next(12), 1 + next(28), ["INFO", "WARN", "ERROR"][next(3)]);
        let (host, user, time) = (next(256), WORDS[next(12)], next(100_000) as f64 / 64.0);
        write!(text, "2024-{month:02}-{day:02} {level} 10.0.{}.{host} {user}@example.org {time}ms", next(4)).unwrap();
        for _ in 0..next(9) {
            write!(text, " {}", WORDS[next(12)]).unwrap();
        }
        text.push('\n');
    }
    text
}

fn checksum(text: &str) -> u64 {
    text.bytes().fold(0, |sum: u64, byte| sum.rotate_left(5) ^ u64::from(byte))
}

fn main() {
    let text = log(40_000);
    let patterns =
        [r"\w+@\w+\.org", r"(?i)beta|ΔΈΛΤΑ", r"(?:\d{1,3}\.){3}\d{1,3}", r"\b\p{Greek}+\b", r"[a-k][^u-z]{9}a\n", "ERROR"];
    for pattern in patterns {
        let regex = Regex::new(pattern).unwrap();
        println!("{pattern}: {}", regex.find_iter(&text).map(|found| found.len()).sum::<usize>());
    }
    let set = RegexSet::new(patterns).unwrap();
    println!("set: {}", text.lines().take(3000).map(|line| set.matches(line).iter().count()).sum::<usize>());
    let swapped = Regex::new(r"(\d{4})-(\d\d)-(\d\d)").unwrap().replace_all(&text, "$3/$2/$1");
    println!("replaced: {:x}", checksum(&swapped));

    let entry = Regex::new(r"^(\S+) (\w+) (\S+) (\S+) ([\d.]+)ms(.*)$").unwrap();
    let describe = |line| {
        let parts = entry.captures(line).unwrap();
        json!({
            "date": &parts[1], "level": &parts[2], "from": { "host": &parts[3], "user": &parts[4] },
            "time": parts[5].parse::<f64>().unwrap(), "words": parts[6].split(' ').collect::<Vec<_>>(),
        })
    };
    let mut document = Value::Array(text.lines().take(10_000).map(describe).collect());
    for round in 0..12 {
        let written = if round % 2 == 0 { document.to_string() } else { format!("{document:#}") };
        document = serde_json::from_str(&written).unwrap();
        println!("json: {:x}", checksum(&written));
    }
}
