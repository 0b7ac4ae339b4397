//! The divergence report as one HTML page, with no scripts and no outside resources.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use html_escape::encode_text as escaped;
use limpid_ir::{Block, Cfg, EntityRef};

use super::divergence::{FunctionReport, Kind, Report, UNOPTIMIZED};

const STYLE: &str = include_str!("divergence.css");
const LEGEND: &str = r#"<p class="legend"><span class="branch">divergent branch</span><span class="partial">runs in only some threads</span><span class="barrier">barrier under divergent control</span><span class="use-after-exit">use after a divergent exit</span><span class="cycle">cycle</span><span class="cycle apart">cycle that threads leave or enter apart</span></p>"#;

/// Sizes in the graph, in pixels.
const ROW: usize = 64;
const BLOCK_HEIGHT: usize = 34;
const BLOCK_WIDTH: usize = 170;
const MARGIN: usize = 100;
const NESTING: usize = 7;

impl Report<'_> {
    pub fn html(&self, title: &str) -> String {
        let title = escaped(title);
        let mut out = format!(
            "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\"><title>Divergence in {title}</title><style>{STYLE}</style>\n<h1>Divergence in {title}</h1>{LEGEND}\n"
        );
        for (number, function) in self.functions.iter().enumerate() {
            _ = write!(out, "<h2>{}</h2>", escaped(&function.name));
            if function.is_unoptimized {
                _ = write!(out, "<p>{UNOPTIMIZED}</p>");
            }
            out += "<section>";
            graph(function, number, &mut out);
            out += "<div>";
            self.listing(function, &mut out);
            self.findings(function, number, &mut out);
            out += "</div></section>\n";
        }
        out + "</html>\n"
    }

    /// The function's source, from the first line that has code to the last.
    fn listing(&self, function: &FunctionReport<'_>, out: &mut String) {
        let mut files = BTreeMap::<&str, BTreeMap<u32, &str>>::new();
        for ((_, places), decider) in function.blocks.iter().zip(&function.deciders) {
            for place in places {
                let class = files.entry(&place.file).or_default().entry(place.line).or_default();
                *class = if decider.is_some() { "partial" } else { class };
            }
        }
        for finding in function.findings.iter().rev() {
            if let Some(place) = &finding.subject().place {
                files.entry(&place.file).or_default().insert(place.line, finding.kind.name());
            }
        }
        for (file, classes) in files {
            let (Some(&first), Some(&last)) = (classes.keys().next(), classes.keys().next_back()) else { continue };
            _ = write!(out, "<h3>{}</h3><pre>", escaped(file));
            for (line, text) in (first..=last).map_while(|line| Some((line, self.sources.line(file, line)?))) {
                _ = write!(
                    out,
                    "<div class=\"{}\"><i>{line:>5}</i>  {}</div>",
                    classes.get(&line).unwrap_or(&""),
                    escaped(text)
                );
            }
            *out += "</pre>";
        }
    }

    fn findings(&self, function: &FunctionReport<'_>, number: usize, out: &mut String) {
        if function.findings.is_empty() {
            *out += "<p>Control flow is uniform.</p>";
        }
        for finding in &function.findings {
            let (kind, block, place) = (finding.kind, finding.block.index(), function.whereabouts(finding));
            let state = if kind == Kind::Barrier { " open" } else { "" };
            _ = write!(
                out,
                "<details{state}><summary class=\"{}\">{}: {} <a href=\"#f{number}b{block}\">show block</a></summary><table>",
                kind.name(),
                escaped(&place),
                kind.title()
            );
            for step in &finding.chain {
                let line = step.place.as_ref().map_or(String::new(), |place| place.line.to_string());
                let (source, instruction) =
                    (escaped(self.source_of(step).unwrap_or_default()), escaped(&step.instruction));
                _ = write!(
                    out,
                    "<tr><td><i>{line}</i><td><code>{source}</code><br><small>{instruction}</small><td>{}",
                    step.role
                );
            }
            *out += "</table></details>";
        }
    }
}

/// One column of blocks. Edges that skip forwards bend out to the right, and those that go back to the left.
fn graph(function: &FunctionReport<'_>, number: usize, out: &mut String) {
    let (cycles, uniformity, blocks) =
        (&function.cycles, &function.uniformity, function.dominators.reverse_postorder());
    let rows: Vec<usize> = cycles.contiguous_order(blocks, false).into_iter().map(|row| row as usize).collect();
    let top = |block: Block| ROW / 2 + ROW * rows[block.index()];
    let (right, middle) = (MARGIN + BLOCK_WIDTH, MARGIN + BLOCK_WIDTH / 2);
    _ = write!(
        out,
        "<svg width=\"{}\" height=\"{}\" role=\"img\" aria-label=\"Control-flow graph\">",
        right + MARGIN,
        ROW * (blocks.len() + 1)
    );
    *out += r#"<marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto"><path d="M0 0L8 4L0 8z"/></marker>"#;
    let apart: BTreeSet<_> =
        uniformity.divergent_exits.iter().chain(&uniformity.assumed_divergent).map(|cycle| cycle.index()).collect();
    for cycle in cycles.cycles() {
        let depth = cycles.depth(cycle) as usize;
        let (side, end) =
            (MARGIN.saturating_sub(NESTING * depth).max(NESTING), 15usize.saturating_sub(3 * depth).max(2));
        let (x, y, width) = (MARGIN - side, top(cycles.header(cycle)) - end, BLOCK_WIDTH + 2 * side);
        let height = ROW * (cycles.blocks(cycle).len() - 1) + BLOCK_HEIGHT + 2 * end;
        let class = if apart.contains(&cycle.index()) { "cycle apart" } else { "cycle" };
        _ = write!(
            out,
            "<rect class=\"{class}\" x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" rx=\"10\"/>"
        );
    }
    let kinds: BTreeMap<_, _> =
        function.findings.iter().rev().map(|finding| (finding.block, finding.kind.name())).collect();
    for &block in blocks {
        let (y, successors) = (top(block), function.function.successors(block));
        let is_divergent = successors.len() > 1 && uniformity.is_divergent(function.function.terminator(block).into());
        for &successor in successors.iter().collect::<BTreeSet<_>>() {
            let (from, to) = (y + BLOCK_HEIGHT - 8, top(successor) + 8);
            let bend = (24 + 10 * rows[block.index()].abs_diff(rows[successor.index()])).min(MARGIN - 2 * NESTING);
            let path = match top(successor) {
                next if next == y + ROW => format!("M{middle} {}V{next}", y + BLOCK_HEIGHT),
                next if next > y => format!("M{right} {from}C{0} {from} {0} {to} {right} {to}", right + bend),
                _ => format!("M{MARGIN} {from}C{0} {from} {0} {to} {MARGIN} {to}", MARGIN - bend),
            };
            _ = write!(out, "<path class=\"edge{}\" d=\"{path}\"/>", if is_divergent { " apart" } else { "" });
        }
        let (name, places) = &function.blocks[block.index()];
        let class = kinds.get(&block).copied().unwrap_or(if function.deciders[block.index()].is_some() {
            "partial"
        } else {
            ""
        });
        let lines = match places.first().zip(places.last()) {
            Some((first, last)) if first.line == last.line => format!("line {}", first.line),
            Some((first, last)) => format!("lines {}–{}", first.line, last.line),
            None => String::new(),
        };
        let short: String = name.chars().take(22).collect();
        _ = write!(
            out,
            "<g id=\"f{number}b{}\"><title>{}</title><rect class=\"block {class}\" x=\"{MARGIN}\" y=\"{y}\" width=\"{BLOCK_WIDTH}\" height=\"{BLOCK_HEIGHT}\" rx=\"4\"/>",
            block.index(),
            escaped(name)
        );
        _ = write!(
            out,
            "<text x=\"{middle}\" y=\"{}\">{}</text><text x=\"{middle}\" y=\"{}\">{lines}</text></g>",
            y + 14,
            escaped(&short),
            y + 28
        );
    }
    *out += "</svg>";
}
