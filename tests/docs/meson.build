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
