program triple
  use numbers
  print '(i0)', 3 * base
end program
