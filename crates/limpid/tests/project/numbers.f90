module numbers
  integer :: base = 14
end module
