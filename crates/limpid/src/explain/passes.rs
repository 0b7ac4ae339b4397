//! One function's source, its IR after each pass and its assembly, side by side in one HTML page.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context as _, Result};
use html_escape::encode_text as escaped;
use limpid_ir::{Context, Function, Global, Location, Module};
use limpid_ir_text::FunctionText;

use super::source::Sources;
use crate::{Settings, target};

/// Lines of source shown before the first that has code, and after the last.
const CONTEXT_LINES: u32 = 3;

/// Lines of code, each with its place in the source.
type Listing = Vec<(String, Option<Location>)>;

/// The function that is watched, and what each pass has made of it. It is global because the optimizer's observer is
/// a plain function, so a process makes one page at a time.
type Watch = (Option<Global>, Vec<(String, Listing)>);
static WATCH: Mutex<Watch> = Mutex::new((None, Vec::new()));

fn watch() -> MutexGuard<'static, Watch> {
    WATCH.lock().unwrap_or_else(PoisonError::into_inner)
}

fn observe(cx: &Context, function: &Function, pass: &str) {
    let mut watch = watch();
    if watch.0 != Some(function.global()) {
        return;
    }
    let (mut text, mut listing) = (FunctionText::new(cx, function), Listing::new());
    for block in function.blocks() {
        listing.push((format!("{}:", text.block(block)), None));
        for inst in function.insts(block) {
            let (code, location) = (text.instruction(inst), function.loc(inst).map(|loc| *function.location(loc)));
            let without_metadata = |line: &str| format!("  {}", line.split(", !").next().unwrap_or(line).trim());
            listing.extend(code.lines().map(|line| (without_metadata(line), location)));
        }
    }
    if watch.1.last().is_none_or(|last| last.1 != listing) {
        watch.1.push((pass.to_owned(), listing));
    }
}

/// A line without the numbers of its values, which change whenever an earlier one goes.
fn shape(line: &str) -> String {
    line.split('%').map(|part| part.trim_start_matches(|letter: char| letter.is_ascii_digit())).collect()
}

pub fn page(mut module: Module, name: &str, settings: &Settings) -> Result<String> {
    let back_end = target::back_end(&module.context.triple)?;
    let body = module.context.global_named(name.as_bytes()).and_then(|global| module.body(global));
    let body = body.with_context(|| format!("no function called '{name}' is defined"))?;
    let global = body.global();
    *watch() = (Some(global), Vec::new());
    observe(&module.context, body, "input");
    limpid_opt::optimize(
        &mut module,
        &limpid_opt::Options { after_each_pass: Some(observe), ..settings.optimizer_options() },
    );
    let (cx, mut sources) = (&module.context, Sources::default());
    let assembly = match module.body(global) {
        Some(body) => limpid_codegen::list(cx, body.clone(), back_end, &settings.code)?,
        None => vec![("The function was inlined everywhere, or is never called.".into(), None)],
    };
    let stages = std::mem::take(&mut watch().1);

    let own = |location: &Location| location.inlined_at.is_none();
    let places: Vec<_> = stages[0].1.iter().filter_map(|line| sources.locate(cx, &line.1.filter(own)?)).collect();
    let file = places.first().map_or("", |place| &*place.file);
    let mut numbers: Vec<u32> = places.iter().filter(|place| place.file == file).map(|place| place.line).collect();
    let mut column = |title: &str, class: &str, listing: &Listing, earlier: Option<&Listing>| {
        let known: Option<HashSet<_>> = earlier.map(|lines| lines.iter().map(|line| shape(&line.0)).collect());
        let mut out = format!("<section class=\"{class}\"><h2>{}</h2><pre>", escaped(title));
        for (text, location) in listing {
            let place = location.and_then(|location| sources.locate(cx, &location)).filter(|place| place.file == file);
            let is_new = text.starts_with(' ') && known.as_ref().is_some_and(|known| !known.contains(&shape(text)));
            let line = place.map_or(String::new(), |place| format!(" data-line=\"{}\"", numbers.push_mut(place.line)));
            _ = write!(out, "<div{line}{}>{}</div>", if is_new { " class=\"new\"" } else { "" }, escaped(text));
        }
        out + "</pre></section>\n"
    };
    let stage = |(index, (pass, listing)): (usize, &(String, Listing))| {
        let class = if index == 0 || index + 1 == stages.len() { "" } else { "folded" };
        column(pass, class, listing, index.checked_sub(1).map(|earlier| &stages[earlier].1))
    };
    let passes: String = stages.iter().enumerate().map(stage).collect();
    let assembly = column("assembly", "", &assembly, None);

    // Inlined functions from the same file bring their lines.
    let around = |number: u32| number.saturating_sub(CONTEXT_LINES).max(1)..=number.saturating_add(CONTEXT_LINES);
    let shown: std::collections::BTreeSet<u32> = numbers.iter().flat_map(|&number| around(number)).collect();
    let row = |&number: &u32| {
        Some(format!(
            "<div data-line=\"{number}\"><small>{number:4} </small>{}</div>",
            escaped(sources.line(file, number)?)
        ))
    };
    let mut source: String = shown.iter().filter_map(row).collect();
    if source.is_empty() {
        source = "<div>No source. Compile with -g, and keep the file\nin its place or add -gembed-source.</div>".into();
    }
    let (name, file, style, script) =
        (escaped(name), escaped(file), include_str!("passes.css"), include_str!("passes.js"));
    Ok(format!(
        "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\"><title>{name}, pass by pass</title><style>{style}</style>\n\
         <header><h1>{name}</h1>Click a line to find it everywhere, and a pass to open or fold it. New lines are green.</header>\n\
         <main><section><h2>source {file}</h2><pre>{source}</pre></section>\n<div id=\"passes\">{passes}</div>{assembly}</main>\n\
         <script>{script}</script></html>\n"
    ))
}
