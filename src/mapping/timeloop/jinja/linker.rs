//! Joins a template and those that it imports or extends into one program, which weighs every value
//! that may hold more than the fuel it cost. The engine's own loader would run them unweighed.

use std::collections::BTreeMap;

use minijinja::machinery::{self, CodeGenerator, Instruction, Instructions, Span};
use minijinja::{Error, ErrorKind};

use super::{INCLUDE, Template, WEIGH, within};

/// Each `super()` copies its parent's block, so a chain of templates could grow without end.
const MAX_INSTRUCTIONS: usize = 2_000_000;
/// What a template writes after `extends` lies between these two. YAML allows no NUL.
const UNUSED: [&str; 2] = ["\0(", "\0)"];
/// The engine caches a filter or a test under a number that holds in one template only.
const UNCACHED: u8 = !0;

pub struct Compiled<'a> {
    pub code: Instructions<'a>,
    blocks: BTreeMap<&'a str, Instructions<'a>>,
    linked: Vec<(&'a str, Compiled<'a>)>,
}

pub struct Program<'a> {
    pub code: Instructions<'a>,
    pub blocks: BTreeMap<&'a str, Instructions<'a>>,
    pub has_parent: bool,
}

pub fn needs_literal_path() -> Error {
    Error::new(ErrorKind::SyntaxError, "`import` and `extends` take a path in quotes")
}

pub fn compile(template: &Template) -> Result<Compiled<'_>, Error> {
    let mut generator = CodeGenerator::new("template", &template.source);
    generator.compile_stmt(&machinery::parse(&template.source, "template", Default::default())?);
    let (code, blocks) = generator.finish();
    let linked = template.linked.iter().map(|(path, other)| Ok((path.as_str(), compile(other)?)));
    Ok(Compiled { code, blocks, linked: linked.collect::<Result<_, Error>>()? })
}

/// The text without what templates wrote after their `extends`.
pub fn drop_unused(text: &str) -> String {
    text.split(UNUSED[1]).map(|part| part.split(UNUSED[0]).next().unwrap_or("")).collect()
}

pub fn steps<'c, 'a>(
    code: &'c Instructions<'a>,
) -> impl Iterator<Item = (u32, &'c Instruction<'a>)> {
    (0..).map_while(|index| Some((index, code.get(index)?)))
}

fn jump_target<'i>(step: &'i mut Instruction) -> Option<&'i mut u32> {
    use Instruction::*;
    match step {
        Iterate(target)
        | Jump(target)
        | JumpIfFalse(target)
        | JumpIfFalseOrPop(target)
        | JumpIfTrueOrPop(target)
        | BuildMacro(_, target, _) => Some(target),
        _ => None,
    }
}

impl<'a> Compiled<'a> {
    /// The template whose path the step before `index` has put on the stack.
    fn named_before(&self, code: &Instructions, index: u32) -> Option<&Self> {
        let Instruction::LoadConst(path) = code.get(index.checked_sub(1)?)? else { return None };
        self.linked.iter().find(|each| Some(each.0) == path.as_str()).map(|each| &each.1)
    }

    /// The template that this one extends, and where it says so.
    fn parent(&self) -> Result<Option<(&Self, Option<Span>)>, Error> {
        let mut tags = steps(&self.code).filter(|step| matches!(step.1, Instruction::LoadBlocks));
        let Some((index, _)) = tags.next() else { return Ok(None) };
        let skips_it = |(at, step): (u32, &Instruction)| {
            at < index && jump_target(&mut step.clone()).is_some_and(|target| *target > index)
        };
        if tags.next().is_some() || steps(&self.code).any(skips_it) {
            let cause = "a template may have one `extends`, outside every `if` and `for`";
            return Err(Error::new(ErrorKind::SyntaxError, cause));
        }
        let parent = self.named_before(&self.code, index).ok_or_else(needs_literal_path)?;
        Ok(Some((parent, self.code.get_span(index))))
    }
}

/// Some code, and what it needs to be copied.
#[derive(Clone, Copy)]
struct Section<'c, 'a> {
    owner: &'c Compiled<'a>,
    code: &'c Instructions<'a>,
    /// For another file's code: the tag of the first template that brought it in. Errors point there.
    site: Option<Span>,
}

struct Linker<'a> {
    /// The first template's own text, with its line numbers, by the index of the step that writes it.
    marks: &'a BTreeMap<u32, String>,
    instructions: usize,
}

impl<'a> Linker<'a> {
    /// `overridden` holds the versions of a block that `super()` reaches, the nearest first.
    fn append(
        &mut self,
        linked: &mut Instructions<'a>,
        Section { owner, code, site }: Section<'_, 'a>,
        overridden: &[Section<'_, 'a>],
        is_marked: bool,
    ) -> Result<u32, Error> {
        use Instruction::*;
        let (mut moved_to, mut jumps, mut has_extended) = (Vec::new(), Vec::new(), false);
        // A pair that does nothing, to learn where the next step goes.
        linked.add(LoadConst(false.into()));
        let mut next = linked.add(DiscardTop) + 1;
        for (index, step) in steps(code) {
            self.instructions += 1;
            within(self.instructions, MAX_INSTRUCTIONS, "instructions")?;
            moved_to.push(next);
            let span = site.or(code.get_span(index));
            let add = |linked: &mut Instructions<'a>, steps: &[Instruction<'a>]| {
                let line = code.get_line(index).unwrap_or(1) as u16;
                let mut add = |step: &Instruction<'a>| match span {
                    Some(span) => linked.add_with_span(step.clone(), span),
                    None => linked.add_with_line(step.clone(), line),
                };
                steps.iter().fold(next, |_, step| add(step) + 1)
            };
            let is_import = index >= 2 && matches!(code.get(index - 2), Some(PushWith));
            let weigh = ApplyFilter(WEIGH, Some(1), UNCACHED);
            next = match *step {
                Include(is_optional) => match owner.named_before(code, index).filter(|_| is_import)
                {
                    Some(other) => {
                        add(linked, &[DiscardTop]);
                        let module = Section { owner: other, code: &other.code, site: span };
                        self.append(linked, module, &[], false)?
                    }
                    None => {
                        let include = ApplyFilter(INCLUDE, Some(2), UNCACHED);
                        add(linked, &[LoadConst(is_optional.into()), include, Emit])
                    }
                },
                FastSuper if !overridden.is_empty() => {
                    add(linked, &[PushWith]);
                    self.append(linked, overridden[0], &overridden[1..], false)?;
                    add(linked, &[PopFrame])
                }
                LoadBlocks => {
                    has_extended = true;
                    add(linked, &[DiscardTop, EmitRaw(UNUSED[0])])
                }
                CallBlock(_) if has_extended => next,
                EmitRaw(text) => {
                    let marked = self.marks.get(&index).filter(|_| is_marked);
                    add(linked, &[EmitRaw(marked.map_or(text, String::as_str))])
                }
                ApplyFilter(name, count, _) => {
                    add(linked, &[ApplyFilter(name, count, UNCACHED), weigh])
                }
                PerformTest(name, count, _) => add(linked, &[PerformTest(name, count, UNCACHED)]),
                Lookup(_) | Mul | CallMethod(..) => add(linked, &[step.clone(), weigh]),
                _ => {
                    jumps.push(next);
                    add(linked, std::slice::from_ref(step))
                }
            };
        }
        moved_to.push(next);
        for at in jumps {
            if let Some(target) = linked.get_mut(at).and_then(jump_target) {
                *target = moved_to[*target as usize];
            }
        }
        Ok(if has_extended { linked.add(EmitRaw(UNUSED[1])) + 1 } else { next })
    }
}

pub fn link<'a>(
    first: &Compiled<'a>,
    marks: &'a BTreeMap<u32, String>,
) -> Result<Program<'a>, Error> {
    let mut lineage = vec![Section { owner: first, code: &first.code, site: None }];
    while let Some(&Section { owner, site, .. }) = lineage.last()
        && let Some((parent, tag)) = owner.parent()?
    {
        lineage.push(Section { owner: parent, code: &parent.code, site: site.or(tag) });
    }
    let empty = || Instructions::new(first.code.name(), first.code.source());
    let mut linker = Linker { marks, instructions: 0 };
    let mut program =
        Program { code: empty(), blocks: BTreeMap::new(), has_parent: lineage.len() > 1 };
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for (generation, &template) in lineage.iter().enumerate() {
        linker.append(&mut program.code, template, &[], generation == 0)?;
        for (&name, code) in &template.owner.blocks {
            versions.entry(name).or_default().push(Section { code, ..template });
        }
    }
    for (name, versions) in versions {
        let block = program.blocks.entry(name).or_insert_with(empty);
        linker.append(block, versions[0], &versions[1..], false)?;
    }
    Ok(program)
}
