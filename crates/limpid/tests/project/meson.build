project('answer', 'c', 'cpp')
executable('main', 'main.c', link_with: [static_library('add', 'add.c'), shared_library('parse', 'parse.cpp')])
