! Fortran away from numbers: strings, a search tree of pointers, sorting and dynamic programming.
module dictionary
  implicit none
  type :: entry
    character(:), allocatable :: word
    integer :: count = 1
    type(entry), pointer :: left => null(), right => null()
  end type
  integer(8) :: seed = 1
contains
  integer function random(limit)
    integer, intent(in) :: limit
    seed = mod(seed * 16807, 2147483647_8)
    random = int(mod(seed, int(limit, 8)))
  end function

  function random_word(length) result(word)
    integer, intent(in) :: length
    character(length) :: word
    integer :: i
    do i = 1, length
      word(i:i) = achar(iachar('a') + random(9))
    end do
  end function

  recursive subroutine insert(tree, word)
    type(entry), pointer, intent(inout) :: tree
    character(*), intent(in) :: word
    if (.not. associated(tree)) then
      allocate(tree)
      tree%word = word
    else if (word < tree%word) then
      call insert(tree%left, word)
    else if (word > tree%word) then
      call insert(tree%right, word)
    else
      tree%count = tree%count + 1
    end if
  end subroutine

  recursive integer function weigh(tree, depth) result(weight)
    type(entry), pointer, intent(in) :: tree
    integer, value :: depth
    weight = 0
    if (associated(tree)) weight = tree%count * depth + weigh(tree%left, depth + 1) + weigh(tree%right, depth + 1)
  end function

  recursive subroutine sort(a)
    integer, intent(inout) :: a(:)
    integer :: i, j, pivot
    if (size(a) < 2) return
    pivot = a((size(a) + 1) / 2)
    i = 0
    j = size(a) + 1
    do
      do
        i = i + 1
        if (a(i) >= pivot) exit
      end do
      do
        j = j - 1
        if (a(j) <= pivot) exit
      end do
      if (i >= j) exit
      call swap(a(i), a(j))
    end do
    call sort(a(:j))
    call sort(a(j+1:))
  end subroutine

  pure subroutine swap(a, b)
    integer, intent(inout) :: a, b
    integer :: kept
    kept = a
    a = b
    b = kept
  end subroutine

  pure integer function distance(first, second)
    character(*), intent(in) :: first, second
    integer :: above(0:len(second)), row(0:len(second)), i, j
    row = [(j, j = 0, len(second))]
    do i = 1, len(first)
      above = row
      row(0) = i
      do j = 1, len(second)
        row(j) = min(above(j) + 1, row(j - 1) + 1, above(j - 1) + merge(0, 1, first(i:i) == second(j:j)))
      end do
    end do
    distance = row(len(second))
  end function
end module

program words
  use dictionary
  implicit none
  type(entry), pointer :: tree => null()
  integer, allocatable :: numbers(:)
  character(:), allocatable :: first, second
  integer :: i, total
  do i = 1, 600000
    first = random_word(2 + mod(i, 3))
    call insert(tree, first)
  end do
  allocate(numbers(2500000))
  do i = 1, size(numbers)
    numbers(i) = random(10**9)
  end do
  call sort(numbers)
  total = 0
  do i = 1, 150
    first = random_word(800)
    second = random_word(700)
    total = total + distance(first, second)
  end do
  print *, weigh(tree, 1), maxval(numbers(2:) - numbers(:size(numbers) - 1)), total
end program
