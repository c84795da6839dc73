# The suite `docs` holds the documentation to the code. `ninja update-tour` renews the output that the tour shows.
python3 = find_program('python3')
pages = files('pages.py')
foreach check : ['headers', 'links', 'names']
  test('docs-' + check, python3, args: [pages, check], suite: 'docs')
endforeach

mpi_flags = mpi.found() ? ['-DHAVE_MPI', '-isystem', mpi.get_variable('includedir')] : []
test('docs-samples', python3, args: [pages, 'samples', cc.cmd_array(), mpi_flags], suite: 'docs', timeout: 300)

tour = executable('tour', 'tour.c', dependencies: tarry)
tour_backends = host_backends
tour_settings = environment()
tour_needs = []
if is_variable('standin')
  tour_backends += 'cuda'
  tour_settings.prepend('LD_LIBRARY_PATH', standin_path)
  tour_needs += standin
endif
with_tour = {'env': tour_settings, 'depends': tour_needs}
foreach backend : tour_backends
  test('tour-' + backend, python3, args: [files('tour.py'), tour, backend], suite: 'docs', timeout: 300, kwargs: with_tour)
endforeach
run_target('update-tour', command: [python3, files('tour.py'), '--update', tour, tour_backends], kwargs: with_tour)

# The tour's recipes must fit today's files; and in the long suite they are followed, in a copy of the tree.
recipes = files('recipes.py')
test('docs-recipes', python3, args: [recipes, '--dry', 'op', 'backend'], suite: 'docs')
foreach recipe : ['op', 'backend']
  test('recipe-' + recipe, python3, args: [recipes, recipe], suite: 'long', timeout: 3600, is_parallel: false)
endforeach
