//! Everyday Rust on the standard library alone: maps, sorting, iterators, strings, enums and trait objects.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, VecDeque};
use std::rc::Rc;

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit
    }
}

fn count_words(random: &mut Random) -> usize {
    let mut word = || (0..2 + random.below(3)).map(|_| char::from(b'a' + random.below(16) as u8)).collect::<String>();
    let text = (0..500_000).map(|_| word()).collect::<Vec<_>>().join(" ");
    let mut counts: HashMap<&str, usize> = HashMap::new();
    text.split_whitespace().for_each(|word| *counts.entry(word).or_default() += 1);
    let mut ranked: Vec<_> = counts.into_iter().collect();
    ranked.sort_by(|a, b| b.1.cmp(&a.1).then(a.0.cmp(b.0)));
    ranked.iter().enumerate().map(|(rank, (word, count))| rank * word.to_uppercase().len() * count).sum()
}

fn ordered_map(random: &mut Random) -> usize {
    let (mut map, mut sum) = (BTreeMap::new(), 0);
    for step in 0..600_000 {
        let key = random.below(50_000);
        match step % 4 {
            0 => sum += map.remove(&key).unwrap_or(0),
            1 => sum += map.range(key..).take(8).map(|(_, value)| value).sum::<usize>(),
            _ => drop(map.insert(key, step)),
        }
    }
    sum
}

fn sort(random: &mut Random) -> usize {
    let mut numbers: Vec<usize> = (0..1_500_000).map(|_| random.below(1 << 30)).collect();
    let mut pairs: Vec<(u16, u32)> = numbers.iter().take(600_000).map(|&n| (n as u16, n as u32)).collect();
    numbers.sort_unstable();
    numbers.dedup();
    pairs.sort_by_key(|pair| pair.0);
    let found = pairs.iter().filter(|pair| numbers.binary_search(&(pair.1 as usize ^ 1)).is_ok()).count();
    found + numbers.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0)
}

fn shortest_paths(random: &mut Random) -> usize {
    const NODES: usize = 30_000;
    let edges: Vec<Vec<(usize, usize)>> =
        (0..NODES).map(|_| (0..6).map(|_| (random.below(NODES), 1 + random.below(99))).collect()).collect();
    let from = |start: usize| {
        let (mut distances, mut heap) = (vec![None::<usize>; NODES], BinaryHeap::from([Reverse((0, start))]));
        while let Some(Reverse((distance, node))) = heap.pop() {
            if distances[node].is_none() {
                distances[node] = Some(distance);
                let open = edges[node].iter().filter(|edge| distances[edge.0].is_none());
                heap.extend(open.map(|&(next, weight)| Reverse((distance + weight, next))));
            }
        }
        distances.into_iter().flatten().sum::<usize>()
    };
    (0..12).map(from).sum()
}

enum Expression {
    Number(i64),
    Variable(usize),
    Sum(Vec<Expression>),
    Quotient(Box<[Expression; 2]>),
    Choice(Box<[Expression; 3]>),
}

impl Expression {
    fn random(random: &mut Random, depth: u32) -> Expression {
        let kind = if depth == 0 { random.below(2) } else { 2 + random.below(3) };
        let mut part = |_| Expression::random(random, depth - 1);
        match kind {
            0 => Expression::Number(random.below(1000) as i64),
            1 => Expression::Variable(random.below(4)),
            2 => Expression::Sum((0..3).map(part).collect()),
            3 => Expression::Quotient(Box::new(std::array::from_fn(part))),
            _ => Expression::Choice(Box::new([part(0), part(1), part(2)])),
        }
    }

    fn evaluate(&self, variables: &[i64]) -> Result<i64, String> {
        Ok(match self {
            Expression::Number(number) => *number,
            Expression::Variable(index) => *variables.get(*index).ok_or_else(|| format!("no variable {index}"))?,
            Expression::Sum(terms) => terms.iter().map(|term| term.evaluate(variables)).sum::<Result<i64, _>>()?,
            Expression::Quotient(parts) => {
                (parts[0].evaluate(variables)? << 3).checked_div(parts[1].evaluate(variables)?).unwrap_or(7)
            }
            Expression::Choice(parts) => parts[1 + (parts[0].evaluate(variables)? & 1) as usize].evaluate(variables)?,
        })
    }
}

fn interpret(random: &mut Random) -> usize {
    let tree = Expression::random(random, 9);
    (0..6000).filter_map(|n| tree.evaluate(&[n, n / 3, 5, -n]).ok()).fold(0, |sum, value| sum ^ value as usize)
}

trait Stage {
    fn accept(&mut self, item: f64) -> Option<f64>;
}

struct Average(VecDeque<f64>);
struct Threshold(f64);
struct Tally(Rc<RefCell<[usize; 16]>>);

impl Stage for Average {
    fn accept(&mut self, item: f64) -> Option<f64> {
        self.0.push_back(item);
        let oldest = (self.0.len() > 8).then(|| self.0.pop_front())??;
        Some((oldest + self.0.iter().sum::<f64>()) / 9.0)
    }
}

impl Stage for Threshold {
    fn accept(&mut self, item: f64) -> Option<f64> {
        (item > self.0).then(|| item.sqrt())
    }
}

impl Stage for Tally {
    fn accept(&mut self, item: f64) -> Option<f64> {
        self.0.borrow_mut()[item as usize % 16] += 1;
        Some(item)
    }
}

fn stream(random: &mut Random) -> usize {
    let tally = Rc::new(RefCell::new([0; 16]));
    let mut stages: Vec<Box<dyn Stage>> =
        vec![Box::new(Average(VecDeque::new())), Box::new(Threshold(400.0)), Box::new(Tally(tally.clone()))];
    let items = std::iter::repeat_with(|| random.below(1000) as f64).take(5_000_000);
    let passed = items.filter_map(|item| stages.iter_mut().try_fold(item, |item, stage| stage.accept(item))).count();
    tally.borrow().iter().zip(1..).fold(passed, |sum, (count, weight)| sum + count * weight)
}

fn sieve(_: &mut Random) -> usize {
    let mut is_prime = vec![true; 12_000_000];
    for factor in (2..).take_while(|factor| factor * factor < 12_000_000) {
        if is_prime[factor] {
            is_prime.iter_mut().skip(factor * factor).step_by(factor).for_each(|entry| *entry = false);
        }
    }
    is_prime.chunks(1000).map(|chunk| chunk.iter().filter(|&&entry| entry).count().pow(2)).sum()
}

fn main() {
    let mut random = Random(1);
    for work in [count_words, ordered_map, sort, shortest_paths, interpret, stream, sieve] {
        println!("{}", work(&mut random));
    }
}
