use std::fmt::{self, Write};

use serde::{Serialize, Serializer};

use crate::checker::Goal;
use crate::world::{Line, Telling};

/// A counterexample in the domain's words. It prints as numbered steps.
#[derive(Clone, Debug)]
pub struct Story {
    headline: String,
    endless: bool,
    telling: Telling,
    pub(super) prevention: String,
    notes: Vec<String>,
    replay: Option<String>,
}

impl Story {
    pub(super) fn breaking(goal: &Goal, telling: Telling) -> Self {
        Self {
            endless: goal.is_liveness(),
            ..Self::new(headline(goal.name, goal.statement), telling)
        }
    }

    pub(super) fn leading_to(problem: &str, telling: Telling) -> Self {
        Self::new(format!("After this run, {problem}"), telling)
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn simulated(
        name: &str,
        statement: &str,
        telling: Telling,
        notes: Vec<String>,
        replay: String,
    ) -> Self {
        Self {
            notes,
            replay: Some(replay),
            ..Self::new(headline(name, statement), telling)
        }
    }

    fn new(headline: String, telling: Telling) -> Self {
        Self {
            headline,
            endless: false,
            telling,
            prevention: String::new(),
            notes: Vec::new(),
            replay: None,
        }
    }

    /// For the story of a simulation, the text that makes it play only this run.
    pub fn replay(&self) -> Option<&str> {
        self.replay.as_deref()
    }

    /// The story as a Mermaid sequence diagram.
    pub fn mermaid(&self) -> String {
        let mut diagram = Diagram::default();
        let Telling { steps, cycle, .. } = &self.telling;
        steps
            .iter()
            .chain(cycle)
            .flatten()
            .for_each(|line| diagram.introduce(line));
        steps.iter().flatten().for_each(|line| diagram.draw(line));
        if self.is_stuck() {
            diagram.note_over_all("nothing more has to happen");
        } else if self.endless {
            diagram.statement("loop for ever");
            cycle.iter().flatten().for_each(|line| diagram.draw(line));
            diagram.statement("end");
        }
        let (headline, _) = self
            .headline
            .split_once(": ")
            .unwrap_or((&self.headline, ""));
        diagram.note_over_all(headline);
        diagram.finish()
    }

    /// A loop in which only time passes is no loop to a reader.
    fn is_stuck(&self) -> bool {
        self.endless && (self.telling.cycle.iter().flatten()).all(|line| *line == Line::Tick)
    }
}

impl fmt::Display for Story {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Telling {
            at_first,
            steps,
            cycle,
            at_last,
        } = &self.telling;
        writeln!(f, "{}.", self.headline)?;
        write_facts(f, "At first", at_first)?;
        write_steps(f, 1, steps)?;
        if self.is_stuck() {
            writeln!(f, "\nThen nothing more has to happen, ever.")?;
        } else if self.endless {
            writeln!(f, "\nThen this repeats for ever:")?;
            write_steps(f, steps.len() + 1, cycle)?;
        }
        write_facts(f, "In the end", at_last)?;
        if !self.prevention.is_empty() {
            writeln!(f, "\nWhat prevents it: {}", self.prevention)?;
        }
        if !self.notes.is_empty() {
            writeln!(f, "\n{}", self.notes.join("\n"))?;
        }
        Ok(())
    }
}

impl Serialize for Story {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn headline(name: &str, statement: &str) -> String {
    match statement.trim_end_matches('.') {
        "" => format!("This run breaks \"{name}\""),
        statement => format!("This run breaks \"{name}\": {statement}"),
    }
}

fn write_facts(f: &mut fmt::Formatter<'_>, title: &str, facts: &[String]) -> fmt::Result {
    if facts.is_empty() {
        return Ok(());
    }
    writeln!(f, "\n{title}:")?;
    facts.iter().try_for_each(|fact| writeln!(f, "  - {fact}"))
}

fn write_steps(f: &mut fmt::Formatter<'_>, first: usize, steps: &[Vec<Line>]) -> fmt::Result {
    if !steps.is_empty() {
        writeln!(f)?;
    }
    for (number, lines) in (first..).zip(steps) {
        let mut margin = format!("{number}.");
        for line in lines {
            writeln!(f, "{:>4} {line}", std::mem::take(&mut margin))?;
        }
    }
    Ok(())
}

#[derive(Default)]
struct Diagram {
    participants: Vec<&'static str>,
    body: String,
}

impl Diagram {
    fn introduce(&mut self, line: &Line) {
        match line {
            Line::Act { who, .. } => _ = self.id(who),
            Line::Message { from, to, .. } => _ = (self.id(from), self.id(to)),
            Line::Tick => {}
        }
    }

    fn id(&mut self, name: &'static str) -> usize {
        let known = self.participants.iter().position(|other| *other == name);
        known.unwrap_or_else(|| {
            self.participants.push(name);
            self.participants.len() - 1
        })
    }

    fn draw(&mut self, line: &Line) {
        let statement = match line {
            Line::Act { who, what } => {
                let text = what.strip_prefix("'s").map(|rest| format!("its{rest}"));
                let text = escape(text.as_ref().unwrap_or(what));
                format!("Note over P{}: {text}", self.id(who))
            }
            Line::Message {
                from,
                to,
                is_reply,
                label,
                ..
            } => {
                let arrow = if *is_reply { "-->>" } else { "->>" };
                format!(
                    "P{}{arrow}P{}: {}",
                    self.id(from),
                    self.id(to),
                    escape(label)
                )
            }
            Line::Tick => return self.note_over_all(&line.to_string()),
        };
        self.statement(&statement);
    }

    fn note_over_all(&mut self, text: &str) {
        if self.participants.is_empty() {
            self.id("the world");
        }
        let last = self.participants.len() - 1;
        self.statement(&format!("Note over P0,P{last}: {}", escape(text)));
    }

    fn statement(&mut self, text: &str) {
        _ = writeln!(self.body, "    {text}");
    }

    fn finish(self) -> String {
        let mut text = "sequenceDiagram\n".to_owned();
        for (id, name) in self.participants.iter().enumerate() {
            _ = writeln!(text, "    participant P{id} as {}", escape(name));
        }
        text + &self.body
    }
}

/// Mermaid ends a statement at `;`, and starts a comment at `#`.
fn escape(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '#' | ';' | '<' | '>' => format!("#{};", u32::from(character)),
        _ => character.to_string(),
    });
    escaped.collect()
}
